"""How well a fit predicts, and which rows it hangs on."""

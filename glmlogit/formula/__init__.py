"""From the text of a formula to its terms, and the expressions that they are made of."""

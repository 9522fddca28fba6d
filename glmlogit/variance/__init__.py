"""How uncertain an estimate is: model-based, robust, clustered or design-based."""

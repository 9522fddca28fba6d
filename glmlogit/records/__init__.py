"""The frozen records that analyses fill in and `report` renders. None of them holds a fit."""

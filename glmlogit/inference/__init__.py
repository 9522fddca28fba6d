"""From quantities and their variance to intervals, tests and tables of numbers."""

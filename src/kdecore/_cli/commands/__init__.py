"""One module per command, named after the function that it defines."""

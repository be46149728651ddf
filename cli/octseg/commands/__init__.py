"""One module a command, or a few that belong together. Each imports the SDK only when it runs, so help is quick."""

"""Read-only queries of the record, shared by the command line, the pages and the API."""

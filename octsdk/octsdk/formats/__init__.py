"""Files in and files out. `reading.read` recognises a file by its content and hands it to one of the readers."""

"""Other libraries' ways to pack and unpack, one to a file. Each is optional."""

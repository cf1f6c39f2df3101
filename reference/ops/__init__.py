"""The bundled ops, and the registry that holds them beside users' own."""

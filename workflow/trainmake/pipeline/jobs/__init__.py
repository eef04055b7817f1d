"""The jobs, one module a stage. Each is imported only when the store lacks its result."""

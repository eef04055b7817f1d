"""The config's JSON schema and the settings reference, both made from the pydantic models."""

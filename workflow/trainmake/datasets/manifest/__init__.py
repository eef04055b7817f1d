"""Manifests: tables that give each file its label, group and split."""

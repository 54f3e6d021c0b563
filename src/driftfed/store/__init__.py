"""The run folder: its manifest, its tables and state files, and the migration of earlier formats."""

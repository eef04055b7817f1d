"""The pictures that results come with: contact sheets, heat maps and plots."""

"""The files that a deployment needs, and writing them without harm to anyone's edits."""

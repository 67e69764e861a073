"""Key rotation and salvage."""

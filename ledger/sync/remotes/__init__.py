"""Where machines leave files for each other: a folder, or an S3-compatible bucket."""

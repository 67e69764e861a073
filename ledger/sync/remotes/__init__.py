"""The remotes that machines exchange files through: a folder, or an S3-compatible bucket."""

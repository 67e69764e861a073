"""Import other stores' logs from signed bundles: trust, import plans and fork detection."""

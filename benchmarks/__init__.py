"""Speed measurements. Each module checks its answers, then times the public function."""

"""Put two builds in the same terms, so that how they were measured does not show as a change."""

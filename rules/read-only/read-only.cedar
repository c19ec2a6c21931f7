// For investigating. With the default rules beside it: reads go through, and nobody is ever asked about a change.

@id("no-changes")
forbid (principal, action in Action::"change", resource);

@id("no-secrets")
forbid (principal, action in Action::"read-secret", resource);

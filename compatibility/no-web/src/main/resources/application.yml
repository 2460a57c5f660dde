rate-limit:
  limits:
    mail:
      permits: 1
      per: 1h
      overrides: { "[boss@example.com]": { permits: 2, per: 1h } }

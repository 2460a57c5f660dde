spring.application.name: mvc
server: { address: 127.0.0.1, port: 0, shutdown: immediate }

management:
  endpoints.web.exposure.include: ratelimits, metrics
  endpoint.ratelimits.access: unrestricted

rate-limit:
  limits:
    search: { permits: 2, per: 1h }
    quote: { permits: 1, per: 1h, algorithm: token-bucket }
    ping: { permits: 1, per: 1h }
  routes:
    - { path: /ping, limit: ping, key: clientIp }
  web: { trusted-proxies: [127.0.0.1] }

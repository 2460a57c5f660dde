spring.application.name: webflux
spring.data.redis: { host: 127.0.0.1, repositories.enabled: false }
server: { address: 127.0.0.1, port: 0, shutdown: immediate }

management:
  endpoints.web.exposure.include: ratelimits, metrics
  endpoint.ratelimits.access: unrestricted

rate-limit:
  limits:
    search: { permits: 2, per: 1h, store: redis }
    quote: { permits: 1, per: 1h, algorithm: token-bucket, store: redis }
    ping: { permits: 1, per: 1h }
  routes:
    - { path: /ping, limit: ping, key: clientIp }
  web: { trusted-proxies: [127.0.0.1] }
  # Falling back to memory would hide a store that does not work.
  defaults: { on-store-failure: reject }
  redis: { timeout: 10s }

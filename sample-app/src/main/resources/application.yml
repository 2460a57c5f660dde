spring:
  application:
    name: sample-app

management:
  endpoints.web.exposure.include: ratelimits, metrics
  health.redis.enabled: false

rate-limit:
  limits:
    search: { permits: 5, per: 10s }
    vendor-requests: { permits: 10, per: 1s, max-wait: 10s }
    vendor-tokens: { permits: 90000, per: 1m, max-wait: 10s }

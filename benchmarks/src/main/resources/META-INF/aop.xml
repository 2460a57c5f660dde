<aspectj>
  <weaver>
    <include within="dev.ratelimit.benchmarks.FeaturesBenchmark.Woven"/>
    <include within="dev.ratelimit.spring.aop.RateLimitAspect"/>
  </weaver>
  <aspects>
    <aspect name="dev.ratelimit.spring.aop.RateLimitAspect"/>
  </aspects>
</aspectj>

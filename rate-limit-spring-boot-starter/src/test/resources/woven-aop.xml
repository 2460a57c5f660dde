<aspectj>
  <weaver>
    <include within="dev.ratelimit.spring.woven..*"/>
    <include within="dev.ratelimit.spring.aop.RateLimitAspect"/>
    <exclude within="dev.ratelimit.spring.woven.WovenApplication.Excluded"/>
  </weaver>
  <aspects>
    <aspect name="dev.ratelimit.spring.aop.RateLimitAspect"/>
  </aspects>
</aspectj>

<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="vramkit leak" tests="4" failures="0" errors="0" time="3.105">
  <testsuite name="vramkit leak" tests="4" failures="0" errors="0" time="3.105" skipped="1">
    <testcase classname="GPU 0 (Simulated GPU 24 GiB)" name="peak"><system-out>8.3% (allowed: below 85%): 2 GiB of 24 GiB</system-out></testcase>
    <testcase classname="GPU 0 (Simulated GPU 24 GiB)" name="slope"><system-out>0 MiB/min (allowed: below 50 MiB/min): not growing (±7.8)</system-out></testcase>
    <testcase classname="GPU 0 (Simulated GPU 24 GiB)" name="oom"><skipped message="no counter of out-of-memory errors was named">no counter of out-of-memory errors was named</skipped></testcase>
    <testcase classname="GPU 0 (Simulated GPU 24 GiB)" name="recovery"><system-out>0% (allowed: below 20%): 2 GiB at first, 2 GiB after the cool-down</system-out></testcase>
    <system-out>http://127.0.0.1:44211/embed?api_key=MADEUPKEY · 3.1s · simulated GPUs
requests: 30 sent, 30 passed, 0 failed
latency: mean 4ms, p50 1ms, p95 5ms, max 53ms
The readings never changed: make sure that the load reaches what was watched.
</system-out>
  </testsuite>
</testsuites>

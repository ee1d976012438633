"""Works on one order, in a span that continues the trace of the program that put it. See docs/tracing.md.

pip install ./sdk/python opentelemetry-sdk
RAMIFY_TOKEN=$(ramify invite client) python3 examples/tracing/worker.py
"""

import asyncio
import os
import sys

import ramify
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace import SpanKind, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

QUEUE = "priority/orders"


async def process(tracer: Tracer, d: ramify.Delivery) -> None:
    # A property may also be a number or bytes, which the propagator cannot read.
    carrier = {name: value for name, value in d.props.items() if isinstance(value, str)}
    parent = TraceContextTextMapPropagator().extract(carrier)
    with tracer.start_as_current_span(f"process {QUEUE}", context=parent, kind=SpanKind.CONSUMER) as span:
        span.set_attributes({"messaging.system": "ramify", "messaging.destination.name": QUEUE, "ramify.attempt": d.attempt})
        print("packing", d.text(), file=sys.stderr)
        await d.ack()


async def main() -> None:
    # This exporter prints each span. Yours would send them to a collector. The provider flushes it at exit.
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter()))
    async with ramify.connect(os.environ["RAMIFY_TOKEN"]) as c:
        async for d in c.consume(QUEUE, limit=1):
            await process(provider.get_tracer("warehouse"), d)


asyncio.run(main())

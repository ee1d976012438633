// Tracing puts an order in a queue, with the context of its OpenTelemetry span. worker.py continues that trace.
// It is a module of its own, so that Ramify does not depend on OpenTelemetry. See docs/tracing.md.
//
//	RAMIFY_TOKEN=$(ramify invite client) go -C examples/tracing run .
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/ramify-mq/ramify/client"
)

const queue = "priority/orders"

func putOrder(ctx context.Context, tracer trace.Tracer, p *client.Producer, order []byte) error {
	ctx, span := tracer.Start(ctx, "send "+queue, trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()
	span.SetAttributes(attribute.String("messaging.system", "ramify"), attribute.String("messaging.destination.name", queue))

	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	props := client.Props{}
	for name, value := range carrier {
		props[name] = value
	}

	_, err := p.Put(ctx, client.Message{Body: order, Props: props})
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

func run(ctx context.Context) error {
	// This exporter prints each span. Yours would send them to a collector.
	exporter, err := stdouttrace.New()
	if err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	c, err := client.Dial(ctx, client.Config{Token: os.Getenv("RAMIFY_TOKEN")})
	if err != nil {
		return err
	}
	p, err := c.Producer(ctx, queue, client.ProducerOptions{})
	if err == nil {
		err = putOrder(ctx, provider.Tracer("shop"), p, []byte("one teapot"))
	}
	return errors.Join(err, c.Close(), provider.Shutdown(ctx))
}

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx)
	cancel()
	if err != nil {
		log.Fatal(err)
	}
}

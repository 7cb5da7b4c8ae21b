package metrics_test

import (
	"context"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/tracing/metrics"
)

func Example() {
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	ctx, rt := context.Background(), runtime.New()
	if err := metrics.Record(rt, provider); err != nil {
		log.Fatal(err)
	}
	rt.Add("cache", runtime.Hooks{})
	fmt.Println(rt.Start(ctx), rt.Close(ctx))

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		fmt.Println(m.Name)
	}
	// Output:
	// <nil> <nil>
	// curtain.operation.duration
	// curtain.phase.duration
	// curtain.component.duration
}

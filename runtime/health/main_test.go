package health_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/httpserver"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// replicaVariable turns the test binary into a replica of the service that rolling_test.go restarts.
const replicaVariable = "CURTAIN_TEST_REPLICA"

func TestMain(m *testing.M) {
	switch os.Getenv(replicaVariable) {
	case "default":
		runReplica()
	case "no drain delay":
		runReplica(health.DrainDelay(0))
	default:
		goleak.VerifyTestMain(m)
	}
}

// runReplica runs the service. It prints its three addresses once it runs, and the number of booked
// orders before it exits.
func runReplica(opts ...health.Option) {
	booked := 0
	ledger := actors.New(func() actors.Actor[int] {
		return actors.Func[int](func(_ context.Context, n int) error { booked += n; return nil })
	})
	service := orders{ledger: ledger}
	probes := health.New(append(opts, health.Port(servertest.Loopback))...)
	api := httpserver.New(&http.Server{Addr: servertest.Loopback, Handler: service})
	rpc := grpcserver.New(servertest.Loopback, func(s *grpc.Server) { testpb.RegisterTestServiceServer(s, service) })

	rt := runtime.New()
	rt.Add("health", probes)
	rt.Add("ledger", ledger)
	rt.Add("api", api)
	rt.Add("rpc", rpc)
	go func() {
		if rt.AwaitRunning(context.Background()) == nil {
			fmt.Println(probes.Addr(), api.Addr(), rpc.Addr())
		}
	}()
	if err := rt.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(booked)
}

// orders takes an order for each HTTP request and each gRPC call.
type orders struct {
	testpb.UnimplementedTestServiceServer
	ledger *actors.Ref[int]
}

func (o orders) take(ctx context.Context) error {
	time.Sleep(5 * time.Millisecond) // so that some orders are always under way
	return o.ledger.Tell(ctx, 1)
}

func (o orders) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := o.take(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (o orders) EmptyCall(ctx context.Context, in *testpb.Empty) (*testpb.Empty, error) {
	return in, o.take(ctx)
}

package grpcserver_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
)

// The health service follows the runtime, and a Watch does not hold up the stop.
func Example() {
	rpc := grpcserver.New("127.0.0.1:0", func(s *grpc.Server) { reflection.Register(s) })

	ctx, rt := context.Background(), runtime.New()
	rt.Add("rpc", rpc)
	if err := rt.Start(ctx); err != nil {
		log.Fatal(err)
	}
	conn, err := grpc.NewClient(rpc.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	watch, err := healthpb.NewHealthClient(conn).Watch(ctx, &healthpb.HealthCheckRequest{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	answer, _ := watch.Recv()
	fmt.Println(answer.GetStatus())
	fmt.Println("closed:", rt.Close(ctx))
	answer, _ = watch.Recv()
	fmt.Println(answer.GetStatus())
	// Output:
	// SERVING
	// closed: <nil>
	// NOT_SERVING
}

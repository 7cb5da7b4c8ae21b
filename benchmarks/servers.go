package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/httpserver"
)

const bare, loopback = "bare server", "127.0.0.1:0"

func serverTable() table {
	return table{"servers, µs", []string{bare}, []row{
		{"HTTP request, 16 B", httpServers(respond(16), httpLoad(16))},
		{"HTTP request, 64 KiB", httpServers(respond(64<<10), httpLoad(64<<10))},
		{"gRPC call, 16 B", grpcServers(16)},
		{"gRPC call, 64 KiB", grpcServers(64 << 10)},
		{"HTTP drain, after its last response", drains()},
	}}
}

func listen() net.Listener {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", loopback)
	must(err)
	return l
}

func respond(size int) http.Handler {
	body, mux := make([]byte, size), http.NewServeMux()
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		_, err := w.Write(body)
		must(err)
	})
	return mux
}

// httpServers gives the workload each server's URL, and the way to drain it.
func httpServers(handler http.Handler, workload func(url string, drain func()) float64) map[string]trial {
	newServer := func() *http.Server {
		return &http.Server{Addr: loopback, Handler: handler, ReadHeaderTimeout: time.Minute}
	}
	return map[string]trial{
		curtain: func() float64 {
			server := httpserver.New(newServer())
			a := startApp(server)
			return workload("http://"+server.Addr().String(), a.stop)
		},
		bare: func() float64 {
			server, l := newServer(), listen()
			go func() { expect("Serve's result", server.Serve(l), http.ErrServerClosed) }()
			return workload("http://"+l.Addr().String(), func() { must(server.Shutdown(context.Background())) })
		},
	}
}

func get(client *http.Client, url string, size int) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	must(err)
	response, err := client.Do(request)
	must(err)
	n, err := io.Copy(io.Discard, response.Body)
	must(err)
	must(response.Body.Close())
	expect("bytes in the response", int(n), size)
}

const clients, requests = 8, 16_000

// load shares the requests among the clients, and returns the time for each request.
func load(call func()) float64 {
	return timeEach(requests, time.Microsecond, func() {
		inParallel(clients, func(int) {
			for range requests / clients {
				call()
			}
		})
	})
}

func httpLoad(size int) func(string, func()) float64 {
	return func(url string, drain func()) float64 {
		defer drain()
		client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
		defer client.CloseIdleConnections()
		return load(func() { get(client, url, size) })
	}
}

// drains times a server's drain from the end of its last request. The drain begins 300 ms before that.
func drains() map[string]trial {
	arrived, answered := make(chan struct{}), make(chan time.Time, 1)
	return httpServers(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		time.Sleep(300 * time.Millisecond)
		answered <- time.Now()
	}), func(url string, drain func()) (excess float64) {
		inParallel(2, func(i int) {
			if i == 0 {
				get(&http.Client{Transport: &http.Transport{}}, url, 0)
				return
			}
			<-arrived
			drain()
			excess = microsSince(<-answered)
		})
		return excess
	})
}

type echoService struct {
	testpb.UnimplementedBenchmarkServiceServer
}

func (echoService) UnaryCall(_ context.Context, r *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	return &testpb.SimpleResponse{Payload: r.GetPayload()}, nil
}

func grpcServers(size int) map[string]trial {
	register := func(s *grpc.Server) { testpb.RegisterBenchmarkServiceServer(s, echoService{}) }
	calls := func(addr net.Addr) float64 {
		conn, err := grpc.NewClient(addr.String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(err)
		defer func() { must(conn.Close()) }()
		client, request := testpb.NewBenchmarkServiceClient(conn), &testpb.SimpleRequest{Payload: &testpb.Payload{Body: make([]byte, size)}}
		return load(func() {
			response, err := client.UnaryCall(context.Background(), request)
			must(err)
			expect("bytes in the response", len(response.GetPayload().GetBody()), size)
		})
	}
	return map[string]trial{
		curtain: func() float64 {
			server := grpcserver.New(loopback, register)
			defer startApp(server).stop()
			return calls(server.Addr())
		},
		bare: func() float64 {
			server, l := grpc.NewServer(), listen()
			register(server)
			go func() { must(server.Serve(l)) }()
			defer server.GracefulStop()
			return calls(l.Addr())
		},
	}
}

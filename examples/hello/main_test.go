package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"testing"
	"time"
)

func TestAnAcceptedOrderIsInTheFileAfterTheStop(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error, 1)
	go func() { served <- serve(ctx, "unix:api") }()

	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", "api")
	}}}
	for {
		if response, err := client.Post("http://api/orders/tea", "", nil); err == nil {
			response.Body.Close()
			break
		}
		select {
		case err := <-served:
			t.Fatalf("it ended before it served: %v", err)
		case <-time.After(time.Millisecond): // not listening yet
		}
	}

	stop()
	if err := <-served; err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("orders.txt"); string(got) != "\"tea\"\n" {
		t.Errorf("the file has %q, %v", got, err)
	}
}

package porting_test

import (
	"context"
	"errors"
	"net"
	"net/http"

	"go.uber.org/fx"

	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/httpserver"
)

func hookStore(lc fx.Lifecycle, store *Store) {
	lc.Append(fx.Hook{OnStart: store.Open, OnStop: store.Close})
}

func hookRecorder(lc fx.Lifecycle, recorder *Recorder) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	lc.Append(fx.StartStopHook(
		func() { go func() { done <- recorder.Run(ctx) }() },
		func() error { cancel(); return <-done },
	))
}

func hookServer(lc fx.Lifecycle, app fx.Shutdowner, server *http.Server) {
	lc.Append(fx.StartStopHook(func() error {
		listener, err := net.Listen("tcp", server.Addr)
		if err != nil {
			return err
		}
		server.Addr = listener.Addr().String()
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				check(app.Shutdown(fx.ExitCode(1)))
			}
		}()
		return nil
	}, server.Shutdown))
}

func Example_fxBefore() {
	var server *http.Server
	app := fx.New(
		fx.Provide(NewStore, NewRecorder, NewServer),
		fx.Invoke(hookStore, hookRecorder, hookServer),
		fx.Populate(&server),
	)

	ctx := context.Background()
	check(app.Start(ctx))
	visit(server.Addr)
	check(app.Stop(ctx))
	// Output:
	// store opened
	// recorder stopped
	// store closed, with [/home]
}

func Example_fxAfter() {
	store := NewStore()
	recorder := NewRecorder(store)
	server := httpserver.New(NewServer(recorder))

	rt := runtime.New()
	rt.Add("store", runtime.Resource(store.Open, store.Close))
	rt.Add("recorder", runtime.Func(recorder.Run))
	rt.Add("server", server)

	ctx := context.Background()
	check(rt.Start(ctx))
	visit(server.Addr().String())
	check(rt.Close(ctx))
	// Output:
	// store opened
	// recorder stopped
	// store closed, with [/home]
}

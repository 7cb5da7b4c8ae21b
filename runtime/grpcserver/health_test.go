package grpcserver_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpchealth "google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/curtain/curtain/internal/check"
	"github.com/curtain/curtain/phases"
	"github.com/curtain/curtain/runtime"
	"github.com/curtain/curtain/runtime/grpcserver"
	"github.com/curtain/curtain/runtime/health"
	"github.com/curtain/curtain/runtime/internal/servertest"
)

// watchHealth begins a health Watch. The returned function gives the next status, or the code of the
// error that ended the Watch.
func watchHealth(t *testing.T, s *grpcserver.Server, service string) func() string {
	w, err := healthpb.NewHealthClient(connect(t, s.Addr())).Watch(t.Context(), &healthpb.HealthCheckRequest{Service: service})
	check.NoError(t, err)
	return func() string {
		answer, err := w.Recv()
		if err != nil {
			return status.Code(err).String()
		}
		return answer.GetStatus().String()
	}
}

func TestHealthFollowsTheRuntime(t *testing.T) {
	s, delay := newServer(succeed), servertest.NewGate()
	rt := servertest.StartAsAPI(t, s)
	check.NoError(t, rt.Attach(t.Context(), "delay", runtime.Hooks{OnStop: delay.Wait}, runtime.Phase(phases.Readiness), runtime.NotPauseable()))
	next := watchHealth(t, s, "grpc.testing.TestService")
	client := healthpb.NewHealthClient(connect(t, s.Addr()))
	expect := func(want string) {
		t.Helper()
		check.Equal(t, "Watch", next(), want)
		answer, err := client.Check(t.Context(), new(healthpb.HealthCheckRequest))
		check.NoError(t, err)
		list, err := client.List(t.Context(), new(healthpb.HealthListRequest))
		check.NoError(t, err)
		check.Equal(t, "Check and List", fmt.Sprint(answer.GetStatus(), list.GetStatuses()["grpc.testing.TestService"].GetStatus()), want+" "+want)
	}
	expect("SERVING")
	check.NoError(t, rt.Pause(t.Context()))
	expect("NOT_SERVING")
	check.NoError(t, rt.Resume(t.Context()))
	expect("SERVING")

	_, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "other"})
	check.Equal(t, "Check of an unknown service", status.Code(err), codes.NotFound)
	check.Equal(t, "Watch of an unknown service", watchHealth(t, s, "other")(), "SERVICE_UNKNOWN")

	closed := servertest.BeginClose(rt)
	delay.AwaitArrival()
	expect("NOT_SERVING")
	check.NoError(t, callUnary(connect(t, s.Addr())))
	delay.Open()
	check.NoError(t, closed())
	check.Equal(t, "the end of the Watch", next(), "Unavailable")
}

func TestAWatchIsToldNotServingAndDoesNotHoldUpTheStop(t *testing.T) {
	for name, register := range map[string]func(*grpc.Server){
		"ours":       func(*grpc.Server) {},
		"the user's": func(s *grpc.Server) { healthpb.RegisterHealthServer(s, grpchealth.NewServer()) },
	} {
		s := grpcserver.New(servertest.Loopback, register)
		rt := servertest.StartAsAPI(t, s)
		next := watchHealth(t, s, "")
		check.Equal(t, name, next(), "SERVING")
		check.NoError(t, rt.StopComponent(t.Context(), "api"))
		check.Equal(t, name, next()+" "+next(), "NOT_SERVING Unavailable")
	}
}

func TestAHealthCallCountsAsAProbe(t *testing.T) {
	s, rt := newServer(succeed), servertest.NewRuntime(t)
	rt.Add("health", health.New(health.DrainDelay(50*time.Millisecond)))
	rt.Add("rpc", s)
	check.NoError(t, rt.Start(t.Context()))
	watchHealth(t, s, "")()
	began := time.Now()
	check.NoError(t, rt.Close(t.Context()))
	check.Equal(t, "the drain delay was kept", time.Since(began) >= 50*time.Millisecond, true)
}

package grpcserver

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/curtain/curtain/runtime/internal/vitals"
)

// healthService gives the server, named "", and each of its services the runtime's readiness.
type healthService struct {
	healthpb.UnimplementedHealthServer
	vitals   *vitals.Vitals
	services map[string]grpc.ServiceInfo
}

func (h *healthService) statusOf(service string) *healthpb.HealthCheckResponse {
	if _, known := h.services[service]; !known && service != "" {
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}
	}
	if h.vitals != nil {
		if ready, _ := h.vitals.Ready(); !ready {
			return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
		}
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}
}

func (h *healthService) Check(_ context.Context, req *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	answer := h.statusOf(req.GetService())
	if answer.GetStatus() == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Error(codes.NotFound, "unknown service")
	}
	return answer, nil
}

func (h *healthService) List(context.Context, *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := map[string]*healthpb.HealthCheckResponse{"": h.statusOf("")}
	for service := range h.services {
		statuses[service] = statuses[""]
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

func (h *healthService) Watch(req *healthpb.HealthCheckRequest, ws healthpb.Health_WatchServer) error {
	for ctx := ws.Context(); ; {
		answer := h.statusOf(req.GetService())
		if err := ws.Send(answer); err != nil {
			return err
		}
		if h.vitals == nil || answer.GetStatus() == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
			<-ctx.Done() // it will never change
		} else if h.vitals.AwaitReady(ctx, answer.GetStatus() != healthpb.HealthCheckResponse_SERVING) == nil {
			continue
		}
		return status.FromContextError(ctx.Err()).Err()
	}
}

// watchUntilDrain ends a Watch, which would otherwise hold up the stop for
// ever, with NOT_SERVING as its last word. The service may be the user's own.
func watchUntilDrain(ctx context.Context, ss grpc.ServerStream, handle func(grpc.ServerStream) error) error {
	draining := Draining(ctx)
	ctx, cancel := context.WithCancel(ctx)
	drained := make(chan bool, 1)
	go func() {
		select {
		case <-draining:
			cancel()
			drained <- true
		case <-ctx.Done():
			drained <- false
		}
	}()
	w := &watch{stream: stream{ss, ctx}}
	err := handle(w)
	if cancel(); !<-drained {
		return err
	}
	if w.last != healthpb.HealthCheckResponse_NOT_SERVING {
		if err := ss.SendMsg(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}); err != nil {
			return err
		}
	}
	return status.Error(codes.Unavailable, "the server is stopping")
}

// A watch remembers the last status that it sent.
type watch struct {
	stream
	last healthpb.HealthCheckResponse_ServingStatus
}

func (w *watch) SendMsg(m any) error {
	answer, _ := m.(*healthpb.HealthCheckResponse)
	w.last = answer.GetStatus()
	return w.stream.SendMsg(m)
}

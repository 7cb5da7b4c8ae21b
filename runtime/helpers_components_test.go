package runtime_test

import (
	"context"

	"github.com/curtain/curtain/actors"
	"github.com/curtain/curtain/runtime"
)

// newComponent returns a component with Start and Stop. Each call writes its verb and the component's
// name in the journal of calls, and then runs the verb's hook.
func (rt *testRuntime) newComponent(name string, h hooks) runtime.Hooks {
	return runtime.Hooks{
		OnStart: rt.recordsThen("start "+name, h["start"]),
		OnStop:  rt.recordsThen("stop "+name, h["stop"]),
	}
}

// add adds a component from newComponent to the runtime.
func (rt *testRuntime) add(name string, h hooks, opts ...runtime.ComponentOption) {
	rt.Add(name, rt.newComponent(name, h), opts...)
}

// addFunc adds a runtime.Func, which writes "run" and its name in the journal of calls.
func (rt *testRuntime) addFunc(name string, run hook, opts ...runtime.ComponentOption) {
	rt.Add(name, runtime.Func(rt.recordsThen("run "+name, run)), opts...)
}

// A managed component has Init, AfterInit and Destroy, besides Start and Stop.
type managed struct {
	runtime.Hooks
	init, afterInit, destroy hook
}

func (m managed) Init(ctx context.Context) error      { return m.init(ctx) }
func (m managed) AfterInit(ctx context.Context) error { return m.afterInit(ctx) }
func (m managed) Destroy(ctx context.Context) error   { return m.destroy(ctx) }

// newManaged is newComponent for a managed component.
func (rt *testRuntime) newManaged(name string, h hooks) managed {
	return managed{
		Hooks:     rt.newComponent(name, h),
		init:      rt.recordsThen("init "+name, h["init"]),
		afterInit: rt.recordsThen("after-init "+name, h["after-init"]),
		destroy:   rt.recordsThen("destroy "+name, h["destroy"]),
	}
}

// A pauser is a component that has Pause and Resume, besides Start and Stop.
type pauser struct {
	runtime.Component
	pause, resume hook
}

func (p pauser) Pause(ctx context.Context) error  { return p.pause(ctx) }
func (p pauser) Resume(ctx context.Context) error { return p.resume(ctx) }

// newPauser is newComponent for a pauser.
func (rt *testRuntime) newPauser(name string, h hooks) pauser {
	return pauser{
		Component: rt.newComponent(name, h),
		pause:     rt.recordsThen("pause "+name, h["pause"]),
		resume:    rt.recordsThen("resume "+name, h["resume"]),
	}
}

// A managedPauser is a component that has every optional call.
type managedPauser struct {
	managed
	pause, resume hook
}

func (p managedPauser) Pause(ctx context.Context) error  { return p.pause(ctx) }
func (p managedPauser) Resume(ctx context.Context) error { return p.resume(ctx) }

// An explainer is a component that can say what it is doing when it becomes a straggler.
type explainer struct {
	runtime.Hooks
	explain func() string
}

func (e explainer) Explain() string { return e.explain() }

// newWorker returns an actor whose messages are hooks. The actor handles a message by calling it.
func newWorker() *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return actors.Func[hook](runHook) })
}

func runHook(ctx context.Context, h hook) error { return h(ctx) }

// A workerWithStop is a worker that has an OnStop.
type workerWithStop struct {
	actors.Func[hook]
	onStop hook
}

func (w workerWithStop) OnStop(ctx context.Context) error { return w.onStop(ctx) }

// newWorkerWithStop is newWorker for an actor whose OnStop calls onStop.
func newWorkerWithStop(onStop hook) *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return workerWithStop{runHook, onStop} })
}

// A workerWithStart is a worker that has an OnStart.
type workerWithStart struct {
	actors.Func[hook]
	onStart hook
}

func (w workerWithStart) OnStart(ctx context.Context) error { return w.onStart(ctx) }

// newWorkerWithStart is newWorker for an actor whose OnStart calls onStart.
func newWorkerWithStart(onStart hook) *actors.Ref[hook] {
	return actors.New(func() actors.Actor[hook] { return workerWithStart{runHook, onStart} })
}

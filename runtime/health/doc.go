// Package health answers startup, liveness and readiness probes, and holds a
// shutdown back until load balancers have seen it coming.
//
//	           starting  running  paused  stopping  closing
//	/startupz  503       200      200     200       200
//	/livez     200       checks   200     200       200
//	/readyz    503       checks   503     503       503
//
// A runtime that is paused only for idleness stays ready, since a request
// would wake it.
//
// Readiness turns off as a shutdown begins. The probes are then the first
// component to stop, and that stop is the drain delay: every server goes on
// serving until it is over.
package health

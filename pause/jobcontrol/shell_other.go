//go:build !unix

package jobcontrol

import "github.com/curtain/curtain/pause"

func shellBinding(pause.Holder) *Binding { return &Binding{unsupported: true} }

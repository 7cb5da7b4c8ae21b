package main
func serverTable() table { return table{} }

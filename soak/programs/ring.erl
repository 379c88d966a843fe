#!/usr/bin/env escript
%% A ring of processes, with tables, binaries and a port. Distribution stays off.
-mode(compile).

main(_) ->
    Table = ets:new(seen, [public, {write_concurrency, true}]),
    First = lists:foldl(fun(N, Next) -> spawn(fun() -> relay(N, Next, Table) end) end, self(), lists:seq(1, 500)),
    [First ! N || N <- lists:seq(1, 100)],
    Total = lists:sum([receive Value -> Value end || _ <- lists:seq(1, 100)]),
    io:format("~p ~p ~s", [Total, ets:info(Table, size), os:cmd("echo port")]).

relay(N, Next, Table) ->
    receive Value ->
        ets:insert(Table, {{N, Value}, binary:copy(<<N>>, 100)}),
        Next ! erlang:phash2({Value, lists:seq(1, 50)}),
        relay(N, Next, Table)
    end.

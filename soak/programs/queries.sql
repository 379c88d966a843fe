create table items as
    with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000)
    select i, i * 7919 % 1009 as kind, printf('%x', i * i) as label from n;
create index by_kind on items (kind, label);
select count(*), sum(length(b.label)) from items a join items b on a.kind = b.kind where a.i % 5 = 0;
select kind, max(label) from items group by kind order by 2 desc, 1 limit 3;

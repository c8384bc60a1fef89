import * as v from 'valibot';
import {
  JavaDetailedQuery,
  JavaStatsPath,
  JavaTotalQuery,
  ProgressQuery,
  StatsQuery,
  StatusQuery,
  TaskTickQuery,
} from '../queries.ts';
import { Progress, Stats, Status } from '../status.ts';
import { TaskTickResult, TickResult } from '../tick.ts';
import { json, parameters, query, type Route } from './route.ts';

const javaStats = {
  method: 'get',
  right: 'read',
  scoped: true,
  parameters: parameters('path', JavaStatsPath.entries, {
    from: 'The start of the first interval, as `yyyyMMddHHmmss` in UTC.',
    to: 'No interval starts after this, or after now.',
    minutes: 'The length of an interval.',
  }),
  replies: { 200: ['Every interval, also the empty ones.', json(Stats)] },
} satisfies Partial<Route>;

const filterProducers = "Only these producers' fragments. Commas part the names.";

export const nodeRoutes = {
  getStatus: {
    method: 'get',
    path: '/status',
    summary: 'Show the state of this node, its peers and its producers',
    right: 'read',
    scoped: true,
    query: query(StatusQuery, {
      scope: "`node` leaves out the peers' findings, and stops its counts at 100,000.",
    }),
    replies: { 200: ['The state, and in `findings` what is wrong on any node.', json(Status)] },
  },
  getJavaTotal: {
    ...javaStats,
    path: '/api/consumer/fragment/statistics/total/{from}/{to}/{minutes}',
    summary: 'Count the fragments stored in each interval, as the Java system does',
    query: query(JavaTotalQuery, { filterProducers }),
  },
  getJavaDetailed: {
    ...javaStats,
    path: '/api/consumer/fragment/statistics/detailed/{from}/{to}/{minutes}',
    summary: 'Count the fragments that came through some consumers, as the Java system does',
    query: query(JavaDetailedQuery, { filterProducers, filterConsumers: 'Only those that came through these nodes.' }),
  },
  getStats: {
    method: 'get',
    path: '/stats',
    summary: 'Count the fragments stored in each interval',
    right: 'read',
    scoped: true,
    query: query(StatsQuery, {
      from: 'The first moment. The default is a day before `to`.',
      to: 'The last moment; a day alone is its start. The default is now.',
      interval: 'Whole seconds, such as `10s` or `1h`.',
      producer: "Only this producer's fragments.",
      consumer: 'Only those that came through this node.',
      by: 'Count each producer or consumer apart.',
      top: 'With `by`: how many of the busiest keep their name.',
    }),
    replies: { 200: ['The intervals that have any, dated yyyyMMddHHmmss in UTC.', json(Stats)] },
  },
  getProgress: {
    method: 'get',
    path: '/progress',
    summary: 'Count the fragments that this node has of some files',
    right: 'read',
    scoped: true,
    query: query(ProgressQuery, { ids: 'File ids, between commas.' }),
    replies: { 200: ['The counts by id. Unknown files are left out.', json(Progress)] },
  },
  getConsole: {
    method: 'get',
    path: '/',
    summary: 'Show the console',
    right: 'read',
    scoped: true,
    replies: { 200: ['The page.', { 'text/html': null }] },
  },
  syncTick: {
    method: 'post',
    path: '/sync-tick',
    summary: 'Do one bounded unit of background work',
    right: 'admin',
    replies: {
      200: ['What was done. `ran` is false if another tick holds the lease, or storing comes first.', json(TickResult)],
    },
  },
  taskTick: {
    method: 'post',
    path: '/task-tick',
    summary: 'Deliver from the outbox and work on tasks, for a bounded time',
    right: 'admin',
    query: query(TaskTickQuery, { waitMs: 'Hold the reply for up to this long, until new work makes `more` true.' }),
    replies: { 200: ['What was done.', json(TaskTickResult)] },
  },
  getHealth: {
    method: 'get',
    path: '/health',
    summary: 'Tell whether the store answers',
    right: null,
    replies: { 200: ['It does.', json(v.object({ status: v.literal('ok') }))] },
  },
  getMetrics: {
    method: 'get',
    path: '/metrics',
    summary: 'Serve Prometheus',
    right: 'read',
    scoped: true,
    replies: { 200: ['The metrics, also while the store is down.', { 'text/plain': null }] },
  },
  getOpenApi: {
    method: 'get',
    path: '/openapi.json',
    summary: 'Describe these routes',
    right: 'read',
    scoped: true,
    replies: { 200: ['This document.', json(v.record(v.string(), v.unknown()))] },
  },
} satisfies Record<string, Route>;

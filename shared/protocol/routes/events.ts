import { EventsStatus } from '../events.ts';
import { SearchPage } from '../listings.ts';
import { SearchQuery } from '../queries.ts';
import { json, query, type Route } from './route.ts';

export const eventRoutes = {
  search: {
    method: 'get',
    path: '/search',
    summary: 'Find files by the words in their names and texts',
    right: 'read',
    scoped: true,
    query: query(SearchQuery, {
      q: 'Words that a file must all have. Quotes make a phrase, and a final * the start of a word.',
      producer: "Only this producer's files.",
      limit: 'At most this many.',
      cursor: "The previous page's `next`.",
    }),
    replies: {
      200: ['One page, the best match first. Without an index, the names that contain `q`.', json(SearchPage)],
    },
  },
  getEvents: {
    method: 'get',
    path: '/events',
    summary: 'Show how each topic and webhook is doing',
    right: 'read',
    replies: { 200: ['Rates, lags, the outbox and the latest messages.', json(EventsStatus)] },
  },
} satisfies Record<string, Route>;

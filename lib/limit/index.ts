// Holding a job to its size. native/limit is the other side.
export { type CardCount, type Count, JobCount, readCount } from './count';
export { limitEnvironment } from './environment';
export { frameworkEnvironment } from './frameworks';
export { type Answer, askHolder, listenForQuestions, type Question, type QuestionSocket } from './questions';
export { type Driver, guardObstacle, limitObstacle, NEWEST_CHECKED_DRIVER } from './support';

// Calls tokend at a steady rate, whether or not it keeps up, and checks every answer.
//
// A text is words in a random order, each after a space. Tokenizers split at spaces, so its ids
// must be those of its words, which setup() asks for while the service is idle.
import { check } from "k6";
import grpc from "k6/net/grpc";

const {
  TARGET = "127.0.0.1:50051",
  MODEL = "o200k_base",
  RATE = 500, // calls a second
  DURATION = "30s",
  WORDS = 150, // in a text
  P99_MS = 50,
  TLS, // any value turns it on
  TOKEN,
} = __ENV;

export const options = {
  scenarios: {
    steady: {
      executor: "constant-arrival-rate",
      rate: Number(RATE),
      duration: DURATION,
      preAllocatedVUs: Math.min(200, Math.max(8, Math.ceil(RATE / 20))), // each has a connection
      maxVUs: 200,
    },
  },
  summaryTrendStats: ["med", "p(90)", "p(99)", "max"],
  thresholds: {
    checks: ["rate==1"],
    dropped_iterations: [`rate<${RATE / 100}`],
    grpc_req_duration: [`p(99)<${P99_MS}`],
  },
};

const SAMPLE = `the service counts each prompt before it is sent so that no request overruns its
  budget, however unpredictably tokenization behaves: naïve Straße привет 你好世界 🦔 snake_case 2048`;
const client = new grpc.Client();
const metadata = TOKEN ? { authorization: `Bearer ${TOKEN}` } : {};
let isConnected = false;

function call(method, request) {
  if (!isConnected) {
    client.connect(TARGET, { plaintext: !TLS, reflect: true, reflectMetadata: metadata });
    isConnected = true;
  }
  const path = `tokend.v1.TokenizerService/${method}`;
  return client.invoke(path, { model: MODEL, ...request }, { metadata, timeout: "10s" });
}

export function setup() {
  const texts = SAMPLE.split(/\s+/).map((word) => ` ${word}`);
  const reply = call("Encode", { texts, addSpecialTokens: false });
  if (reply.status !== grpc.StatusOK) throw new Error(reply.error.message);
  return texts.map((text, i) => ({ text, ids: reply.message.encodings[i].ids }));
}

export default function (words) {
  const pick = () => words[Math.floor(Math.random() * words.length)];
  const chosen = Array.from({ length: WORDS }, pick);
  const ids = chosen.flatMap((word) => word.ids);
  const request = { texts: [chosen.map((word) => word.text).join("")], addSpecialTokens: false };
  const method = Math.random() < 0.8 ? "CountTokens" : Math.random() < 0.5 ? "Encode" : "Offsets";
  let isRight = false;
  try {
    const { status, message } = call(method, request);
    isRight =
      status === grpc.StatusOK &&
      (method === "CountTokens"
        ? message.totalTokenCount === ids.length
        : message.encodings[0].ids.join() === ids.join());
  } finally {
    check(isRight, { [`${method} is right`]: Boolean }); // a failure to connect counts too
  }
}

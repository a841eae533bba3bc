// An empty handler on Node's own HTTP server. It reads each body and does not parse it.
//   node node.js PORT BODY_BYTES
"use strict";

const http = require("node:http");

const [port, bodyBytes] = process.argv.slice(2).map(Number);
let requests = 0;

http
  .createServer((request, response) => {
    requests += 1;
    let receivedBytes = 0;
    request.on("data", (chunk) => (receivedBytes += chunk.length));
    request.on("end", () => {
      if (request.url === "/requests") return response.end(String(requests));
      response.statusCode = receivedBytes === bodyBytes ? 200 : 400;
      response.setHeader("Content-Type", "application/json");
      response.end("{}");
    });
  })
  .listen(port, "127.0.0.1");

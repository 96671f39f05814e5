# ts-proto writes a plain codec for each message. A generator that works by reflection brings a
# runtime that alone takes two thirds of the SDK's size budget.
version: v2
clean: true
inputs:
  - directory: ../../proto
    paths: [../../proto/longline/v1]
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    opt:
      - forceLong=bigint
      - oneof=unions-value
      - importSuffix=.js
      - removeEnumPrefix=true
      - unrecognizedEnum=false
      - outputJsonMethods=false
      - exportCommonSymbols=false
      - useExactTypes=false
      - annotateFilesWithVersion=false

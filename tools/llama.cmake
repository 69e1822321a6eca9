# Included by llama.cpp's own build, to shorten it. ggml keeps its release flags. What the tools do
# between two steps of a model is not optimised, but for the loops over the vocabulary.
function(tilekey_choose_levels)
  foreach(target IN ITEMS llama-common mtmd cpp-httplib server-context llama-server-impl llama-cli-impl
                          test-backend-ops test-llama-archs)
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
  target_compile_options(llama-bench-impl PRIVATE -Og) # or it calls itself a debug build
  target_compile_options(llama PRIVATE -O2)
  set_source_files_properties(common/sampling.cpp TARGET_DIRECTORY llama-common
                              PROPERTIES COMPILE_OPTIONS -O2)
endfunction()
cmake_language(DEFER CALL tilekey_choose_levels)

/* Preloaded by the launcher. Unless llama.cpp was built with GGML_BACKEND_DL, most of its programs
 * never look for a backend to load, so this makes them look as they start. */
#include <dlfcn.h>

void llama_backend_init(void);

void llama_backend_init(void)
{
    void (*load_all)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "ggml_backend_load_all");
    void (*theirs)(void) = (void (*)(void))dlsym(RTLD_NEXT, "llama_backend_init");
    if (load_all)
        load_all();
    if (theirs)
        theirs();
}

// Stands in for bcryptprimitives.dll, which Go needs and Wine 8 lacks.
__declspec(dllimport) unsigned char SystemFunction036(void *bytes, unsigned size); // RtlGenRandom

__declspec(dllexport) int ProcessPrng(void *bytes, unsigned long long size)
{
    return SystemFunction036(bytes, (unsigned)size);
}
